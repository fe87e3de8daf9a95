# Each processing node histograms its clusters, and sends its totals.
devices:
  - name: tpc-qc
    expendable: true
  - name: sender
    expendable: true
    inputs: {data: TPC/QCPART}
