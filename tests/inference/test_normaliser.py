import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.normaliser import Normaliser
from schemas.manifest import NormaliserSettings

normaliser = Normaliser(NormaliserSettings())
PIECES = [
    *"aoOuyeòÚỷđĐİΣﬁ㎏ａ😍 \n\t.\u0300\u0323\u0302\u200b\u00a0\ufe0f\0",
    "http://",
    "www.",
    "hòa",
    "thúy",
]
typed = st.text() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (unicodedata.normalize("NFD", "Tiếng VIỆT"), "tiếng việt"),
        ("Hòa thúy khỏe, hoà thuý", "hoà thuý khoẻ, hoà thuý"),
        ("hòaaaa", "hoàaa"),
        ("của mùa thúa quý hoàn", "của mùa thúa quý hoàn"),
        ("đ\u200bị\u00adt\ufeff \u202ex\u3164", "địt x"),
        ("e\u200b\u0302\u0301", "ế"),
        ("ｎｇｕ 𝐧𝐠𝐮", "ngu ngu"),
        ("nguuuuu!!!! 1000000", "nguu!! 1000000"),
        ("xem https://example.com/a?b=1 và www.example.com", "xem url và url"),
        ("http://x.vnđồ ngu", "url đồ ngu"),
        ("  a \n\t b\u00a0c ", "a b c"),
        ("không 🖕", "không 🖕"),
    ],
)
def test_examples(text, expected):
    assert normaliser.normalise(text) == expected


def test_each_step_can_be_left_out():
    off = NormaliserSettings(lower_case=False, replace_links=False, place_tones=False, shorten_repeats=False)
    assert Normaliser(off).normalise("Hòa!!! http://a.b") == "Hòa!!! http://a.b"


@given(typed)
def test_the_map_is_of_the_same_text_and_runs_forwards_within_the_original(text):
    mapped = normaliser.normalise_with_offsets(text)
    assert mapped.text == normaliser.normalise(text)
    assert len(mapped.starts) == len(mapped.ends) == len(mapped.text)
    assert (mapped.starts, mapped.ends) == (sorted(mapped.starts), sorted(mapped.ends))
    assert all(0 <= start < end <= len(text) for start, end in zip(mapped.starts, mapped.ends, strict=True))


@given(typed, st.sampled_from(["ĐỒ", "đo\u0302\u0300", "đ\u200bồ", "đồ"]), typed)
def test_a_word_maps_back_to_how_it_was_typed(before, word, after):
    mapped = normaliser.normalise_with_offsets(f"{before} ⟦{word}⟧ {after}")
    start, end = mapped.original_span(at := mapped.text.index("⟦đồ⟧") + 1, at + 2)
    assert (start, end) == (len(before) + 2, len(before) + 2 + len(word))


@given(st.lists(st.sampled_from(["hòa", "Việt", "ướt", "ặc", " ", "đ"])).map("".join))
def test_composed_and_decomposed_typing_agree(text):
    assert normaliser.normalise(unicodedata.normalize("NFD", text)) == normaliser.normalise(text)


def test_no_text_costs_much_more_than_its_length():
    assert len(normaliser.normalise("aﷺ" * 1000)) <= 2000
    assert len(normaliser.normalise("a" + "\u0301\u0316" * 30_000)) <= 4
