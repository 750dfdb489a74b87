"""The steps of a STAGE command, which brings a decoder to a board that goes on answering frames.

Each step has numbers for its arguments; bytes travel as 32-bit words. Its reply is a Python literal, which is
a string if the step failed.
"""

# Replies with the .mpy format, the link, the free RAM, whether scales are in use, and the runtime's CRC.
SURVEY = 0
BEGIN = 1  # the bytes of RAM for the arena, and for the rest
WRITE = 2  # the next words of the decoder's file
LOAD = 3  # that file's CRC-32
APPLY = 4  # settings for the test frames
FEED = 5  # up to a packet of a test frame; replies with the staged decoder's last answer
REWIND = 6  # forgets the test frames
SWITCH = 7

HEAD_NUMBERS = 4  # the code, the nonce, the session and the step
