# Section 4.3 of "Better Sample Efficiency Does Not Imply Out-of-Distribution Robustness", at full
# scale: it needs GPUs. The paper gives no sizes, grids or prompts, so these are our choice.
name: size-nli
description: The effect of model size on NLI
kind: efficiency
task: classification
data:
  mnli: mnli
  snli: snli
  hans: hans
  # MedNLI needs credentials. Give your copy as {source: mednli, train: PATH}, or drop it from `ood`.
  mednli: mednli
id: [mnli, snli]
ood: [mnli, snli, mednli, hans]
models:
  - name: google/bert_uncased_L-2_H-128_A-2
    label: BERT-Tiny
    search: {space: {learning_rate: [1.0e-4, 3.0e-4, 1.0e-3], batch_size: [2, 4, 8]}}
  - name: google/bert_uncased_L-4_H-256_A-4
    label: BERT-Mini
    search: {space: {learning_rate: [5.0e-5, 1.0e-4, 3.0e-4], batch_size: [2, 4, 8]}}
  - name: google/bert_uncased_L-8_H-512_A-8
    label: BERT-Medium
    search: {space: {learning_rate: [2.0e-5, 5.0e-5, 1.0e-4], batch_size: [2, 4, 8]}}
  - {name: google-bert/bert-base-uncased, label: BERT-Base}
  - {name: google-bert/bert-large-uncased, label: BERT-Large}
baseline: BERT-Base
sizes: [32, 128, 512, 2048, 8192, 32768, 131072, all]
seeds: [0, 1, 2, 3, 4]
dev_limit: 2000
train: {epochs: 3, min_steps: 1000, max_length: 256}
search:
  sampler: grid
  transfer: false  # The paper tunes each size separately. With true, it trains far less.
  space:
    learning_rate: [1.0e-5, 2.0e-5, 5.0e-5]
    batch_size: [2, 4, 8]
  from_size:
    8192: {batch_size: [32]}
    32768: {epochs: [2]}
    131072: {epochs: [1]}
