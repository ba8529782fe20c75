name: node
title: Machines
source: run, with node_exporter 1.5 and 1.10
kind: machine
recognised_by: [node_uname_info, node_boot_time_seconds, node_memory_MemTotal_bytes]
prefixes: [node_]
separate_process: true
known_as: {node_uname_info: nodename}
metrics:
  node_vmstat_oom_kill: {type: counter, help: Processes that the kernel killed for lack of memory}
  node_vmstat_pgmajfault: {type: counter}
  node_vmstat_pgfault: {type: counter}
  node_netstat_Tcp_RetransSegs: {type: counter}
  node_netstat_Tcp_OutSegs: {type: counter}
  node_netstat_Tcp_InSegs: {type: counter}
  node_netstat_TcpExt_ListenDrops: {type: counter}
  node_disk_io_time_seconds_total: {type: counter, unit: seconds, help: Time in which the disk was busy}
checks:
  - id: node_disk_full
    value: max by (mountpoint) (node_filesystem_size_bytes{fstype!~"squashfs|iso9660|erofs|ramfs|fuse.*"} - node_filesystem_avail_bytes and node_filesystem_readonly == 0)
    limit: max by (mountpoint) (node_filesystem_size_bytes)
    unit: bytes
    above: 0.95
    message: Disk {mountpoint} is {share} full ({value} of {limit}), usually {usual}.
    next: du -x shows what fills the disk. lsof +L1 shows deleted files that are still open.
  - id: node_inodes
    value: max by (mountpoint) (node_filesystem_files - node_filesystem_files_free and node_filesystem_readonly == 0)
    limit: max by (mountpoint) (node_filesystem_files{fstype!~"fuse.*"})
    above: 0.95
    message: Disk {mountpoint} has used {value} of its {limit} inodes.
    next: du -x --inodes shows the folder with many small files.
  - id: node_memory
    value: max(node_memory_MemTotal_bytes - node_memory_MemAvailable_bytes)
    limit: max(node_memory_MemTotal_bytes)
    unit: bytes
    above: 0.95
    message: "{value} of {limit} of memory is in use, usually {usual}."
    next: Run ps aux --sort -rss to see which processes use the memory.
  - id: node_oom_kills
    value: sum(increase(node_vmstat_oom_kill[1m]))
    above: 0
    for_seconds: 0
    message: The kernel killed a process for lack of memory.
    next: Run dmesg to see which process was killed.
  - id: node_cpu
    severity: info
    value: 1 - avg(rate(node_cpu_seconds_total{mode="idle"}[30s]))
    unit: ratio
    above: 0.9
    times_usual: 1.5
    for_seconds: 45
    message: The processors are {value} busy, usually {usual}.
    next: Run top to see which processes use the processors.
  - id: node_disk_busy
    severity: info
    value: max by (device) (rate(node_disk_io_time_seconds_total[30s]))
    unit: ratio
    above: 0.9
    times_usual: 1.5
    for_seconds: 45
    optional: true
    message: Device {device} is {value} busy, usually {usual}.
    next: Run iotop to see which processes use the device.
  - id: node_conntrack
    value: max(node_nf_conntrack_entries)
    limit: max(node_nf_conntrack_entries_limit)
    above: 0.9
    optional: true
    message: The connection tracking table has {value} of {limit} entries. When it is full, packets are dropped.
    next: Run conntrack -L to see which hosts the entries belong to.
  - id: node_network_errors
    value: sum by (device) (rate(node_network_receive_errs_total[30s]) + rate(node_network_transmit_errs_total[30s]))
    above: 1
    times_usual: 5
    for_seconds: 45
    optional: true
    message: Interface {device} has {value} errors a second.
    next: Run ethtool -S to see the kinds of error.
  - id: node_clock
    value: max(abs(node_timex_offset_seconds))
    unit: seconds
    above: 0.5
    optional: true
    message: Its clock is off by {value}.
    next: Check its time service.
questions:
  - {words: cpu usage busy, query: '1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m]))'}
  - {words: memory usage used, query: 1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes}
  - {words: disk full usage used, query: 1 - node_filesystem_avail_bytes / node_filesystem_size_bytes}
