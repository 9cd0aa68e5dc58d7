elman_host_tests(cpu-internals elman_check elman_cpu)
