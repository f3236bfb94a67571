"""Saves t.csv with openpyxl, below a title and after a sheet of notes.

one.xlsx has one data sheet, two.xlsx has two, and gap.xlsx has an empty cell.
"""

import csv

from openpyxl import Workbook

workbook = Workbook()
workbook.active.append(["Scanned by", "the laboratory"])
workbook.active.append(["Lot", 7])
sheet = workbook.create_sheet("Spectra")
sheet["B2"] = "Lot 7"
with open("t.csv") as file:
    for row, cells in enumerate(csv.reader(file), 4):
        for column, cell in enumerate(cells, 2):
            sheet.cell(row, column, cell if cell.isalpha() else float(cell))
workbook.save("one.xlsx")
copy = workbook.copy_worksheet(sheet)
copy.title = "Copy"
workbook.save("two.xlsx")
workbook.remove(copy)
sheet["E9"] = None
workbook.save("gap.xlsx")
print("{}")
