"""Helpers that write some content to a file, and read it back with smsfilter's file reader."""

from pathlib import Path

from smsfilter.producer.files.options import ReadOptions
from smsfilter.producer.files.reader import MessageFile


def read(content, name="in.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    problems = []
    with MessageFile(name, ReadOptions(**options), problems.append) as file:
        return [row.entry for row in file], problems


def messages(content, name="in.csv", **options):
    entries, problems = read(content, name, **options)
    assert problems == []
    return [(entry.label, entry.text) for entry in entries]
