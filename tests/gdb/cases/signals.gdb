# SPDX-License-Identifier: MIT
#run: -- ./signals
continue
#> received signal SIGUSR1
print $_siginfo.si_signo
#> = 10$
tbreak on_signal
continue
#> on_signal \(number=10\)
backtrace
#> <signal handler called>
#> in main
continue
#! received signal SIGALRM
#> received signal SIG40
tbreak done
signal SIGUSR2
print handled
#> = 36$
break on_signal
reverse-continue
#> on_signal
reverse-continue
#> on_signal
info record
#> \(0 gaps\)
record stop
delete
signal SIGTERM
#> terminated with signal SIGTERM
