"""List the column headings that are recognised in users' files, and what each heading means."""

import re

from smsfilter.store.messages.message import FIELDS

# `_OTHER_NAMES` lists the alternative headings for each kind of column. For example, the text
# column may be headed "text", but also "message" or "body". Each list is in order of preference,
# for tables in which several columns match.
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
    # The remaining kinds of column help to read a file, but are not fields of a message. A "time of
    # day" column is combined with a column of dates.
    "time of day": "time, sent time, send time",
    # "vague label" lists headings, such as "category", whose columns only sometimes hold labels.
    "vague label": "class, category, classification, type",
    # "not label" lists the headings of columns that hold a model's predictions. Their values look
    # like labels, but must not be used as labels.
    "not label": "verdict, prediction, predicted, predicted label",
    # In a file exported from a phone, the "other party" column holds the other person's number.
    "other party": "address, phone number, phone, number, msisdn",
    # A "direction" column says whether a message was received or sent, and so whether the other
    # person's number is the sender or the recipient.
    "direction": "type, message type, msg box, folder",
}
NAMES = {
    role: [role.replace("_", " "), *filter(None, _OTHER_NAMES.get(role, "").split(", "))]
    for role in (*FIELDS, *_OTHER_NAMES)
}
HEADINGS = {name for role in (*FIELDS, "vague label") for name in NAMES[role]}

# `INCOMING` and `OUTGOING` are the cell values that mark a message as received or sent. The values
# "1" to "6" are Android's codes for a message's type. `SERVICES` are the values that name a
# messaging service.
INCOMING = {"incoming", "inbound", "in", "inbox", "received", "receive", "mo", "1"}
OUTGOING = {"outgoing", "outbound", "out", "outbox", "sent", "send", "mt", "draft", *"23456"}
SERVICES = {"sms", "mms", "imessage", "rcs", "text", "notification"}


def heading(cell: str) -> str:
    """Normalise a column heading to lower-case words, so that it can be matched with known ones.

    >>> heading(" MessageText"), heading("is_spam?"), heading("Sent (UTC)")
    ('message text', 'is spam', 'sent')
    """
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).casefold())
    return " ".join(words).removesuffix(" utc")
