import pytest
import torch

from mfrl.models.mirror import mirror_step


def test_step_matches_equations_8_and_9_worked_by_hand():
    # 0.2 ** 0.5 * 4 and 0.8 ** 0.5 * 1 are in the ratio 2 to 1; then a tenth of the uniform policy is mixed in.
    policy, q = torch.tensor([0.2, 0.8]), torch.tensor([2.0, 1.0]).log()
    stepped = mirror_step(policy.log(), q, alpha=2, lam=0.25, eta=0.1).exp()
    assert stepped.tolist() == pytest.approx([0.65, 0.35])


@pytest.mark.parametrize("alpha", [0.1, 1.0, 4.0])
def test_the_softmax_of_q_is_the_fixed_point(alpha):
    q = torch.randn(20, 5, generator=torch.Generator().manual_seed(0))
    best = (q / 0.25).log_softmax(-1)
    torch.testing.assert_close(mirror_step(best, q + 3, alpha, lam=0.25, eta=0), best)


@pytest.mark.parametrize("eta", [0.0, 0.2])
def test_a_mask_is_the_same_as_leaving_actions_out(eta):
    log_policy, q = torch.randn(2, 30, 4, generator=torch.Generator().manual_seed(1))
    allowed = torch.tensor([True, False, True, True])
    masked = mirror_step(log_policy, q + 1000 * ~allowed, 0.5, 0.3, eta, allowed.expand(30, 4))
    torch.testing.assert_close(masked[:, allowed], mirror_step(log_policy[:, allowed], q[:, allowed], 0.5, 0.3, eta))
    assert masked.isfinite().all()
    assert masked[:, 1].exp().max() < 1e-20
