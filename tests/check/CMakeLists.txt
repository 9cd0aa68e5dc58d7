elman_host_tests(check elman_check elman_cpu)
