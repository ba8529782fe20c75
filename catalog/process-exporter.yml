name: process-exporter
title: Processes on a machine
source: run, with process-exporter 0.7 and 0.8
kind: exporter
recognised_by: [namedprocess_scrape_errors, namedprocess_namegroup_num_procs]
prefixes: [namedprocess_, process_exporter_]
separate_process: true
checks:
  - id: processes_gone
    value: max by (groupname) (namedprocess_namegroup_num_procs)
    below: 1
    times_usual: 2
    about: groupname
    message: No process of group {groupname} is running, usually {usual}.
    next: Its supervisor's log and dmesg say why it ended.
  - id: processes_stopped
    value: max by (groupname) (namedprocess_namegroup_states{state="Other"})
    above: 0
    times_usual: 2
    about: groupname
    optional: true
    message: "A {groupname} process seems to be paused. The process exporter at {instance} reports {value} threads with state=Other, which is the state of a paused thread."
    next: Run ps on the machine of that exporter. If the state of the process is T, it is paused, and kill -CONT resumes it.
  - id: processes_open_files
    value: max by (groupname) (namedprocess_namegroup_worst_fd_ratio)
    unit: ratio
    above: 0.9
    about: groupname
    message: A process of group {groupname} has used {value} of its limit of open files.
    next: ls -l /proc/PID/fd shows what it has open.
  - id: processes_cpu
    severity: info
    value: sum by (groupname) (rate(namedprocess_namegroup_cpu_seconds_total[30s]))
    above: 0.5
    times_usual: 5
    for_seconds: 45
    about: groupname
    message: Group {groupname} uses {value} cores, usually {usual}.
    next: Check whether its requests rose as much. If they did not, take a CPU profile.
  - id: processes_memory
    value: sum by (groupname) (namedprocess_namegroup_memory_bytes{memtype="resident"})
    unit: bytes
    above: 300000000
    times_usual: 2.5
    rising: true
    for_seconds: 45
    about: groupname
    message: The memory of group {groupname} keeps growing. It is {value}, usually {usual}.
    next: Look for a release at that time, and take a heap profile before you restart it.
