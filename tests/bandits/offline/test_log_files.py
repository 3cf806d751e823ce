"""Logs as people export them."""

import pandas as pd
import pytest

from explore_wrappers.bandits import evaluate_offline, read_log

CLEAN = "arm,reward,propensity,age\n007,1.125,0.5,30\nNA,0,0.25,41.5\n007,1,0.5,25\n7,2.5,0.25,33\n"
FRAME = pd.DataFrame(
    {"arm": ["007", "NA", "007", "7"], "reward": [1.125, 0, 1, 2.5], "propensity": [0.5, 0.25] * 2},
).assign(age=[30, 41.5, 25, 33])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def evaluate_log(log):
    return evaluate_offline(log, {"007": 0.4, "NA": 0.4, 7: 0.2}, context_columns=["age"])


@pytest.fixture
def evaluate_text(tmp_path):
    def write_and_evaluate(text, encoding="utf-8"):
        (path := tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return evaluate_log(read_log(path))

    return write_and_evaluate


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal_commas": EUROPEAN,
    "quoted_decimal_commas": "".join('"' + line.replace(";", '","') + '"\n' for line in EUROPEAN.splitlines()),
    "bom": "\ufeff" + CLEAN,
    "header_case": CLEAN.replace("arm,reward", "ARM, Reward "),
    "blank_rows": "\n" + CLEAN.replace("30\n", "30\n\n,,,\n  \n") + "\n,,,\n",
    "title_rows": "Export, all arms\n\n" + CLEAN,
    "padding": CLEAN.replace(",", " , "),
    "booleans": CLEAN.replace("NA,0,", "NA,FALSE,").replace("007,1,", "007,true,"),
    "excel": "\ufeffsep=;\r\n" + EUROPEAN.upper().replace("\n", "\r\n") + ";;;\r\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_exported_csv_gives_the_clean_result(variant, evaluate_text):
    assert evaluate_text(VARIANTS[variant]) == evaluate_log(FRAME)


def test_parquet_gives_the_clean_result(tmp_path):
    FRAME.to_parquet(path := tmp_path / "log.Parquet")
    assert evaluate_log(read_log(path)) == evaluate_log(FRAME)
    path.write_text(CLEAN)
    with pytest.raises(ValueError, match="not a Parquet file"):
        read_log(path)


def test_blank_row_keeps_integer_arms_and_per_row_probabilities_aligned():
    log = pd.DataFrame({"arm": [1, None, 2, 1], "reward": [1, None, 4, 3], "propensity": [0.5, None, 0.5, 0.5]})
    result = evaluate_offline(log, {1: [1, float("nan"), 0, 0], 2: [0, float("nan"), 1, 1]})
    assert (result.row_count, result.estimates["replay"].value) == (3, 2.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.125", '"1,125"'), r"Row 2 has '1,125' in column 'reward'.*decimal mark '\.'"),
        (EUROPEAN.replace("1,125", "1.125"), r"Row 2 has '1\.125' in column 'reward'.*decimal mark ','"),
        (CLEAN.replace(".", ","), "Expected 4 fields in line 2"),
        ("\n" + CLEAN.replace("NA,0,", "\nNA,,"), "Row 5 has '' in column 'reward'"),
        (CLEAN.replace("NA,0,", ",0,"), "Row 3 has no value in column 'arm'"),
        (CLEAN.replace("0.25,33", "0,33"), "Row 5 has '0' in column 'propensity'.*probability"),
        (CLEAN.replace("0.5,30", "50,30"), "Row 2 has '50' in column 'propensity'"),
        (CLEAN.replace("41.5", "inf"), "Row 3 has 'inf' in column 'age'"),
        (CLEAN.replace("reward", "rewards"), "Did you mean 'rewards'.*--reward-column"),
        (CLEAN.replace("age", "reward"), "2 columns named 'reward'"),
        (CLEAN.replace("arm", "item"), "no header with the column 'arm'.*--arm-column"),
        (CLEAN.splitlines()[0], "at least 2 rows"),
        ("", "no header"),
    ],
)
def test_ambiguous_or_invalid_csv_raises(text, message, evaluate_text):
    with pytest.raises(ValueError, match=message):
        evaluate_text(text)


def test_other_spelling_of_an_arm_gives_a_warning(evaluate_text):
    assert "'Na' in the log and 'NA' count as two arms" in str(evaluate_text(CLEAN + "Na,1,0.25,20\n"))


def test_decomposed_accent_and_minus_sign_are_read():
    log = pd.DataFrame({"arm": ["\u00e9", "e\u0301"], "reward": ["\N{MINUS SIGN}1", "4"], "propensity": 1})
    assert evaluate_offline(log, {"\u00e9": 1}).estimates["replay"].value == 1.5


def test_other_encoding_raises(evaluate_text):
    with pytest.raises(ValueError, match="Save it as CSV UTF-8"):
        evaluate_text(CLEAN, "utf-16")
