"""The CPU's ways with rows, against plain indexing."""

import torch

from mfrl.core.rows import CACHE, large_zeros, least_rows, scattered_rows


def test_rows_of_a_table_larger_than_the_cache():
    table = large_zeros((CACHE // 8, 3, 7), torch.int16, torch.device("cpu"))
    assert not table.any()
    index = torch.tensor([len(table) - 1, 0, 5, 5])
    assert torch.equal(scattered_rows(table.random_(99), index), table[index])


def test_the_least_of_each_owners_rows():
    table = torch.tensor([[1.0, 8.0], [4.0, 2.0], [3.0, 3.0]])
    least = least_rows(table, torch.tensor([0, 2, 1]), torch.tensor([2, 0, 2]), 3)
    assert least.tolist() == [[3, 3], [torch.inf, torch.inf], [1, 2]]
