"""What a piece of work warns of."""

from contextlib import contextmanager

from climens.runtime.messages import captured


@contextmanager
def warned():
    """A list that holds, once the block ends, the text of each warning given in it."""
    found = []
    with captured() as messages:
        yield found
    found += [message.text for message in messages if message.is_warning]
