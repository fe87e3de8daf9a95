# Groups are listed in the order in which data flow. Runs stop in that order.
name: physics
flags:
  output: /data/physics
slurm:
  partition: online
groups:
  - name: readout
    count: 200
    minimum: 198
    workflow: tf-sender
    memory: 64GiB
    flags: {input: "/data/pieces/{index}", bulk: direct}
    slurm: {partition: readout}

  - name: assigner
    workflow: tf-assigner
    flags: {senders: "{nodes:readout}"}

  - name: processing
    count: 350
    minimum: 300
    join: true
    workflow: [tpc-sync, tf-builder, histograms.yaml]
    memory: 256GiB
    gpus: 8
    numa: {0: 0-3, 1: 4-7}
    flags: {gpu: hip, bulk: direct, pad-map: /data/pad-map, ccdb: "http://ccdb.example.org:8080"}
    async: {memory: 256GiB}

  - name: calibration
    minimum: 0
    workflow: sum.yaml
