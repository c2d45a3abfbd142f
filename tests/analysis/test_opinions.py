from dataclasses import replace
from itertools import permutations

import pytest

from tests.store.test_reviews import REVIEW
from tpmil.analysis.opinions import UNNAMED, Opinions, same_reader


def saved(*answers):
    """Pairs of a reader and their class, in the order in which they were saved."""
    return Opinions(tuple(replace(REVIEW, reviewer=r, label=c) for r, c in reversed(answers)))


@pytest.mark.parametrize("answers", [*permutations([("A", "LUAD"), ("B", "LUSC"), ("C", "LUAD")])])
def test_neither_the_last_reader_nor_the_majority_settles_a_dispute(answers):
    opinions = saved(*answers)
    assert opinions.is_disputed and opinions.labels == ["LUAD", "LUSC"]
    assert (opinions.label, opinions.standing) == ("", None)


@pytest.mark.parametrize(
    ("then", "label"),
    [
        (("A", "LUSC"), "LUSC"),
        (("B", "luad "), "LUAD"),
        (("B", ""), "LUAD"),
        (("B", "LUSC"), ""),
        (("C", ""), ""),
    ],
)
def test_a_dispute_ends_only_when_one_of_its_readers_changes_their_own_answer(then, label):
    opinions = saved(("A", "LUAD"), ("B", "LUSC"), then)
    assert opinions.label == label and opinions.is_disputed == (not label)
    assert not label or opinions.standing.label


def test_readers_who_are_all_unsure_give_no_label_and_have_no_dispute():
    opinions = saved(("A", "LUAD"), ("B", ""), ("A", ""))
    assert (opinions.label, opinions.is_disputed) == ("", False)
    assert opinions.summary == "A: unsure; B: unsure"
    assert [review.label for review in opinions.earlier] == ["LUAD"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Dr. J. Müller", " dr j  Mu\u0308ller", True),
        ("Anne-Marie", "anne marie", True),
        ("Müller", "Muller", False),
        ("Reader 1", "Reader 2", False),
        ("?", "!", False),
        ("", "", False),
    ],
)
def test_spellings_of_a_name(one, other, same):
    assert same_reader(one, other) == same


def test_reviews_with_no_name_are_one_reader_whom_only_that_name_answers_for():
    answers = ("", "LUSC"), ("", "LUAD"), ("A", "LUSC")
    opinions = saved(*answers)
    assert opinions.summary == "A: LUSC; Not named: LUAD"
    assert opinions.is_disputed and opinions.of("") is None
    assert saved(*answers, (UNNAMED, "")).label == "LUSC"
