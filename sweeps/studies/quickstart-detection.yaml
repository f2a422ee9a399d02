name: quickstart-detection
description: Which detector best tells Python's documentation from film reviews?
kind: detection
data:
  # Rotten Tomatoes sentences (Pang and Lee 2005). For your own: {train: train.csv, test: test.csv}
  sentences: {source: demo-sentences, limit: 400}
  python: {source: demo-python, limit: 400}
  licences: demo-licences
id: [sentences]
ood: [python]
ood_dev: licences  # Settings are chosen against this set, never against `ood`.
models:
  - {name: google/bert_uncased_L-2_H-128_A-2, label: BERT-Tiny}
detectors: [diffusion, diffusion_maha, msp, maha, frozen_knn, ensemble]
sizes: [all]
seeds: [0]
train: {steps: 250, batch_size: 16, learning_rate: 1.0e-3, max_length: 64}
diffusion:
  t: [300, 500, 700]
  lambda: [0.1, 0.5, 0.9, 0.99]
