# `data` is a folder of your own copies: see ../results.md.
name: similarity
description: Sentence similarity on STS-B, with every training setting left to the search
kind: efficiency
task: regression
data:
  stsb: {train: data/stsb/train.csv, dev: data/stsb/dev.csv, test: data/stsb/test.csv, text: 1, pair: 2, label: 3}
id: [stsb]
models: [google/bert_uncased_L-2_H-128_A-2]
metric: spearman
sizes: [512, all]
seeds: [0, 1]
