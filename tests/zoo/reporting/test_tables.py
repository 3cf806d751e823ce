from zoo.utils.tables import format_markdown_table, format_text_table


def test_text_table_aligns_columns_without_trailing_spaces():
    table = format_text_table(["name", "count", "note"], [["a", "1", ""], ["longer", "22", "x"]], right_aligned=[1])
    assert table.splitlines() == ["name    count  note", "a           1", "longer     22  x"]


def test_markdown_table_is_padded_only_if_aligned():
    assert format_markdown_table(["a", "bb"], [[1000, 2]]) == "| a | bb |\n| --- | --- |\n| 1000 | 2 |"
    assert format_markdown_table(["a", "bb"], [[1000, 2]], True) == "| a    | bb |\n| ---- | -- |\n| 1000 | 2  |"
