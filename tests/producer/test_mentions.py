"""Which texts contain a number, and which have its digits only by chance."""

import pytest

from smsfilter.producer.records.mentions import Mentions

UK, US, NORWAY = "+447700900123", "+12125550188", "+4740612345"


@pytest.mark.parametrize(
    ("name", "region", "text", "expected"),
    [
        (UK, "GB", "Call +44 (0)7700 900-123.", "certain"),
        (UK, "GB", "call07700900123now", "certain"),
        (UK, "GB", "wa.me/447700900123", "certain"),
        (UK, "GB", "0044 7700 900 123", "certain"),
        (UK, "GB", "On 07700 900123 24 hours a day", "certain"),
        (UK, "GB", "0 7 7 0 0 9 0 0 1 2 3", "certain"),
        (UK, "GB", "٠٧٧٠٠٩٠٠١٢٣", "certain"),
        (UK, "GB", "０７７００\u00a0900\u200b123", "certain"),
        (UK, None, "Call 07700 900123", "certain"),
        ("07700 900123", "GB", "Call +447700900123", "certain"),
        ("07700 900123", None, "Call 07700900123", "certain"),
        ("07700 900123", None, "Call +44 7700 900123", "doubtful"),
        ("07700 900123", None, "Call +447700900123", "doubtful"),
        (UK, "GB", "Card 4000 0770 0900 123", "doubtful"),
        (UK, "GB", "Order 12-7700900123-99", "doubtful"),
        (UK, "GB", "Parcel 99077009001234", None),
        (UK, "GB", "Call +33 7700 900123 or +337700900123", None),
        (UK, "GB", "Your code is 900123", None),
        (US, "US", "Call (212) 555-0188", "certain"),
        (US, "US", "Call 1-212-555-0188", "certain"),
        (US, "US", "Call (213) 555-0188", None),
        (NORWAY, "NO", "Ring 406 12 345", "certain"),
        (NORWAY, "NO", "Ordre A40612345", "doubtful"),
        (NORWAY, "GB", "Your code is 40612345", "doubtful"),
        ("80085", "GB", "Your code is 80085", "doubtful"),
        ("80085", "GB", "Your code is 180085", None),
        ("Shop", "GB", "At the shop", "doubtful"),
        ("Shop", "GB", "Out shopping", None),
    ],
)
def test_a_text(name, region, text, expected):
    assert Mentions(name, [region]).find(text) == expected
