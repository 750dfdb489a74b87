"""The `tables` file, and how the runtime talks to a kernel through its arena.

An arena is all of a kernel's memory: the control words below, then its buffers, state and constants.
The file is a header followed by the arena as it is at power-up.
"""

# Words of the arena.
TICKET = 0
HELD = 1  # bytes of the frame being received
WANTED = 2  # the count of held bytes at which the parser acts next
REQUEST = 3
SATURATED = 4
# All heads' outputs. After them come a word that is zero while the settings are neutral, all heads'
# settings, and the estimated bias of each output that is a velocity.
OUTPUTS = 5
BIAS_BITS = 14  # fraction bits of an estimate

# kernel(arena, request, source): a request of 0 or more feeds that many bytes from offset `source`.
STEP = -1
RESTART = -2

# `step` and `count` are machine code that is bound to a tuple of:
FEED_COUNTS = 0  # 1 for `count`, and 0 for `step`
FEED_FALLBACK = 1  # is given the call's arguments, unless they are a buffer of counts
FEED_KERNEL = 2
FEED_OUTPUTS = 3  # a memoryview of that part of the arena
FEED_BYTES = 4  # the four types of buffer
FEED_BYTEARRAY = 5
FEED_ARRAY = 6
FEED_MEMORYVIEW = 7

# What feeding returns. Above 0, it is the number of bytes to read next.
ANSWERED = 0
REFUSED = -1
COMMANDED = -2

CONSOLE = 0
USB = 1
MOUSE = 2  # the USB link, with a mouse beside it

# A mouse's words end the arena, so they are counted from there.
MOUSE_WORDS = "<16i"
MOUSE_SILENCE_MS = -16
MOUSE_VELOCITY = -15  # the first of its two outputs
MOUSE_CHOICE = -14  # the output with the class, or -1
MOUSE_CLICK = -13  # the class that holds the button down
# Pixels for each step of an output, and for each frame. Each is a whole part and two fractional digits.
MOUSE_X = -12
MOUSE_Y = -6
DIGIT_BITS = 14  # times a 16-bit output, a digit is still a small integer, which allocates nothing
DIGIT_MASK = (1 << DIGIT_BITS) - 1

# The arena's words; offsets of the two links' packets, the inbox, the answer and the inputs; the answer's
# bytes, channels, bytes an input, whether inputs are scaled, heads, link; a bin in seconds; the digest.
HEADER = "<11If16s"
HEAD = "<IfI"  # after the header, for each head: its kind, its unit of speed, and its number of outputs

# A decoder's file is its kernel, its feeder, the header, the arena and the description. It ends in the
# offsets of the feeder and the header.
TRAILER = "<2I"
