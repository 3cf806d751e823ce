from typing import Annotated, Optional

import pytest

from explore_wrappers.utils.introspection import accepts_type


@pytest.mark.parametrize(
    "annotation",
    [bool, bool | None, Optional[bool], Annotated[bool, ""], "bool | None", "typing.Union[int, bool]"],  # noqa: UP045
)
def test_accepts_type_finds_a_union_member(annotation):
    assert accepts_type(annotation, bool)


@pytest.mark.parametrize("annotation", [int, list[bool], "list[bool]", "boolean", "not an annotation", None])
def test_accepts_type_ignores_type_arguments_and_substrings(annotation):
    assert not accepts_type(annotation, bool)
