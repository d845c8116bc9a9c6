import pytest

import loadstone as ls
from loadstone import notes


def test_a_warning_is_raised_unless_it_is_collected(recwarn):
    with notes.collected() as outer:
        with notes.collected() as unheard:
            notes.warn("a kind", "held back")
        with notes.collected(pass_on=True) as inner:
            notes.warn("a kind", "passed on", samples=[7])
            notes.warn("a kind", "passed on")
    assert [str(note) for note in unheard] == ["held back"]
    assert outer == inner == [notes.Note("a kind", "passed on", "warning", ("7",))]
    assert not recwarn
    with pytest.warns(ls.ConvergenceWarning, match="short"), notes.collected(pass_on=True):
        notes.warn("convergence", "stopped short")
