"""Layout algebra: CuTe's layouts, linear layouts over GF(2), memory banks and swizzles."""
