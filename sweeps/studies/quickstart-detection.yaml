name: quickstart-detection
description: Which detector best tells film reviews from the Python manual that it was trained on?
kind: detection
data:
  python: {source: demo-python, limit: 300}  # For your own: {train: train.csv, test: test.csv}
  reviews: {source: demo-sentences, limit: 300}  # Rotten Tomatoes sentences (Pang and Lee 2005).
  licences: demo-licences
id: [python]
ood: [reviews]
ood_dev: licences  # Settings are chosen against this set, never against `ood`.
models:
  - {name: google/bert_uncased_L-2_H-128_A-2, label: BERT-Tiny}
detectors: [diffusion, diffusion_maha, frozen_knn]
train: {steps: 60, learning_rate: 1.0e-3}
diffusion:
  t: [300, 700]
  lambda: [0.1, 0.5, 0.9]
