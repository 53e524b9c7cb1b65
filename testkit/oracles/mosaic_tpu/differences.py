SPELLINGS = [
    ("#mosaic_tc.vpad", "#tpu.vpad"),
    ("tpu.logistic", "math.cbrt"),
    ("integer_extended", "sign_extended"),
]
