import csv
import io

import numpy as np
import pandas as pd

from tpmil.tables import download_bytes, read_table, write_table

NAMES = ["007", "1e5", "NA", "None", "", "=1+1", "'=1+1", "'a", "@x", "-1", "-1+2", 'é,"\n']


def test_a_table_reads_back_as_it_was_written(tmp_path):
    numbers = np.random.default_rng(0).normal(size=len(NAMES))
    numbers[0] = np.nan
    frame = pd.DataFrame({"slide_id": NAMES, "label": "0", "fold": 3, "=p": numbers, "best": True})
    write_table(frame, tmp_path / "table.csv")
    # Before 3.1, pandas can misread the seventeenth digit.
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv"), frame, rtol=0, atol=1e-15)


def test_no_cell_is_left_for_a_spreadsheet_to_run(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "+A1", "@x", "-1+2", "-1"], "x": -0.5})
    write_table(frame, tmp_path / "table.csv")
    names, numbers = zip(*csv.reader((tmp_path / "table.csv").read_text().split()), strict=True)
    assert names == ("'=name", "'=1+1", "'+A1", "'@x", "'-1+2", "-1")
    assert numbers[1] == "-0.5"


def test_a_download_has_the_mark_that_excel_needs_and_pandas_reads_it():
    frame = pd.DataFrame({"reviewer": ["Dr Müller"]})
    assert download_bytes(frame) == b"\xef\xbb\xbfreviewer\nDr M\xc3\xbcller\n"
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(download_bytes(frame))), frame)
