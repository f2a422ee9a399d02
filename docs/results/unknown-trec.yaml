# `data` is a folder of your own copies: see ../results.md.
name: unknown-trec
description: Two classes of TREC questions play the unknown, with no OOD data to choose on
kind: detection
data:
  trec: {train: data/trec/train_5500.label, test: data/trec/TREC_10.label, hold_out: [LOC, NUM]}
id: [trec]
models: [{name: sentence-transformers/all-MiniLM-L6-v2, label: MiniLM}]
detectors: [prototype_knn, frozen_knn]
seeds: [0, 1]
train: {max_length: 48}
