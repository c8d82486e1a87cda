"""The deliberate ways in which a lowering stops. Any other exception is a bug in tosakit."""


class Refusal(Exception):
    """TOSA cannot say this. The argument is the reason."""


class Malformed(Exception):
    """The source's operator makes no sense. The argument is the reason."""
