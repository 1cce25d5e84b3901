"""Read the files that users give to commands, and write files of results.

A file of messages goes through these modules in order:

1. `source` reads the file's bytes, and unpacks gzip or zip.
2. `text` decodes the bytes, if the format is a text format.
3. `formats` splits the file into rows, with one small reader for each format.
4. `header` finds the row that names the columns.
5. `columns` decides which column holds which field, using `headings`, `labels` and `times`.
6. `reader` turns each row into an entry for the input stream.
"""
