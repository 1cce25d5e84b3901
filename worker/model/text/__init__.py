"""From a message's text to the text that the model reads: disguises undone, shapes marked."""
