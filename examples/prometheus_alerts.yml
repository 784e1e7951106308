# Alerts on the metrics of `jupyter gpudoctor kernels --host --prometheus` and `hub --prometheus`.
# They suit a sweep every 15 minutes. Name this file under rule_files in prometheus.yml.
groups:
  - name: gpudoctor
    rules:
      - alert: GpuDriverBroken
        expr: gpudoctor_host_ok == 0
        for: 20m
        labels:
          severity: critical
        annotations:
          summary: "The GPU driver of {{ $labels.instance }} was not seen to work."
      - alert: KernelsWithoutGpu
        expr: gpudoctor_kernels{verdict="broken"} > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Kernels on {{ $labels.instance }} cannot use a GPU: {{ $value }}."
      - alert: GpuSweepIncomplete
        expr: gpudoctor_sweep_complete == 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The sweep on {{ $labels.instance }} does not reach every kernel."
      - alert: GpuSweepStale
        expr: time() - gpudoctor_sweep_timestamp_seconds > 3600
        labels:
          severity: warning
        annotations:
          summary: "No sweep has ended on {{ $labels.instance }} for an hour."
      - alert: GpuMemoryHeldByIdleKernels
        expr: gpudoctor_gpu_memory_held_bytes{holder="idle-kernel"} > 4 * 2^30
        for: 2h
        labels:
          severity: info
        annotations:
          summary: "Idle kernels on {{ $labels.instance }} hold {{ $value | humanize1024 }}B of GPU memory."
