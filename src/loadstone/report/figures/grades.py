"""What each grade looks like, and what it tells the reader."""

from typing import NamedTuple

from loadstone.report.figures.style import FAINT, GREEN, ORANGE, PURPLE, SKY


class Grade(NamedTuple):
    colour: str
    meaning: str


GRADES = {
    "reproducible": Grade(GREEN, "comes back in separate halves of the samples"),
    "weak": Grade(FAINT, "does not come back clearly in separate halves, or they are too small to tell"),
    "technical": Grade(ORANGE, "moves features by how abundant they are, whatever they do, and tracks sample quality"),
    "one-sample": Grade(PURPLE, "rests mostly on one, two or three samples"),
    "unchecked": Grade(SKY, "was not tested in separate halves"),
}
