name: finetune
description: One model fine-tuned over a grid of learning rates, as the benchmarks need.
kind: efficiency
task: classification
data:
  # Rotten Tomatoes sentences (Pang and Lee 2005) and IMDb reviews (Maas et al. 2011).
  sentences: demo-sentences
  imdb: {source: demo-imdb, limit: 500}
id: [sentences]
ood: [imdb]
models:
  - {name: google/bert_uncased_L-2_H-128_A-2, label: BERT-Tiny}
sizes: [32, 128, 512, 2048]
seeds: [0, 1, 2]
train: {epochs: 2, min_steps: 40, batch_size: 16, max_length: 128}
search:
  sampler: grid
  space:
    learning_rate: [3.0e-4, 1.0e-3]
