"""Saves t.csv with openpyxl in layouts that need special handling.

CA.xlsx and XFD.xlsx have one extra cell in that column of the last row. split.xlsx has the labels
in a second sheet. columns.xlsx has one spectrum in each column, after a sheet of notes.
"""

import csv

from openpyxl import Workbook


def create_workbook(**sheets):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for name, sheet_rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in sheet_rows:
            sheet.append(row)
    return workbook


with open("t.csv") as file:
    rows = list(csv.reader(file))
for column in ["CA", "XFD"]:
    workbook = create_workbook(Spectra=rows)
    workbook.active[f"{column}1048576"] = "x"
    workbook.save(f"{column}.xlsx")
create_workbook(Spectra=[row[2:] for row in rows], Laboratory=[row[:1] for row in rows]).save(
    "split.xlsx"
)
header = ["Wavelength"] + ["kernel"] * (len(rows) - 1)
create_workbook(Notes=[["Lot", 7], ["Tray", 2]], Spectra=[header, *zip(*rows, strict=True)]).save(
    "columns.xlsx"
)
print("{}")
