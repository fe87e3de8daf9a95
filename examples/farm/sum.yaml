# The calibration node adds up the totals of all nodes, however many come, until the run stops.
devices:
  - name: receiver
    options: {data: TPC/QCPART, senders: 0}
  - name: tpc-qc-merger
  - name: arrow-writer
    inputs: {data: TPC/QC}
