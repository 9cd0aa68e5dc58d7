elman_host_tests(io elman_io elman_data GTest::gmock)
