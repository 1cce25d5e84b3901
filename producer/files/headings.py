"""The headings that we know, in one table."""

import re

from smsfilter.store.messages.message import FIELDS

# The headings that each role can have besides its own name. If a table has several headings of one
# role, the one listed first wins.
_OTHER_NAMES = {
    "text": "text decoded, decoded text, message, sms, body, content, msg, messages, texts, "
    "sms text, message text, text message, message body, message content, sms message, "
    "sms body, sms content, short message, main text, msgdata, teks, v2",
    "label": "labels, spam, is spam, spam or ham, spam ham, ham spam, target, y, v1",
    "id": "message id, messageid, msg id, sms id, sid, message sid, sms sid",
    "sender": "from, originator, sender id, sender number, from number, source addr, "
    "source address, source number, sender address, sender phone",
    "recipient": "to, recipient number, to number, destination, destination number, "
    "destination addr, destination address, dest addr, receiver, recipient phone",
    "customer": "customer id, customer name, system id, account, account id, account sid, "
    "client, client id, tenant",
    "sent_at": "sent date, date sent, sent, sent time, send time, sending date time, message date, "
    "timestamp, time stamp, date time, datetime, date, time, submit date, submitted at, "
    "receiving date time, received at, received, date received, created at, date created, created",
    # The remaining roles are not fields of a message.
    "time of day": "time, sent time, send time",  # Beside a column of dates.
    # These headings may or may not stand above labels.
    "vague label": "class, category, classification, type",
    "not label": "verdict, prediction, predicted, predicted label",  # Some model's results.
    "other party": "address, phone number, phone, number, msisdn",  # In a phone's own export.
    # This column says whether the other party is the sender or the recipient.
    "direction": "type, message type, msg box, folder",
}
NAMES = {
    role: [role.replace("_", " "), *filter(None, _OTHER_NAMES.get(role, "").split(", "))]
    for role in (*FIELDS, *_OTHER_NAMES)
}
HEADINGS = {name for role in (*FIELDS, "vague label") for name in NAMES[role]}

# Values that say which way a message went, or what carried it. The numbers are Android's.
INCOMING = {"incoming", "inbound", "in", "inbox", "received", "receive", "mo", "1"}
OUTGOING = {"outgoing", "outbound", "out", "outbox", "sent", "send", "mt", "draft", *"23456"}
SERVICES = {"sms", "mms", "imessage", "rcs", "text", "notification"}


def heading(cell: str) -> str:
    """
    >>> heading(" MessageText"), heading("is_spam?"), heading("Sent (UTC)")
    ('message text', 'is spam', 'sent')
    """
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold())
    return " ".join(words).removesuffix(" utc")
