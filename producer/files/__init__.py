"""Users' files. A message file goes through these modules in order:

source    its bytes, unpacked                  formats/  its rows: one small reader a format
text      those as text, if they are           header    which row names the columns
columns   which column is which field, by `headings`, `labels` and `times`
reader    rows as entries
"""
