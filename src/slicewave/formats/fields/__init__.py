"""The fields that each kind of input accepts, and the validation of `--column` options against them."""
