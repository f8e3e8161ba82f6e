"""The one error that users can put right."""


class InputError(ValueError):
    """Something that the user can put right. The message is one line and names the cause."""


def one_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
