# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Tables 4 and 5, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-tokens
description: Token statistics and vocabulary overlap by ID set
kind: detection
data:
  sst2: sst2
  imdb: imdb
  trec: trec
  20ng: 20ng
  multi30k: multi30k
id: [sst2, imdb, trec, 20ng]
ood: [imdb, multi30k]
exclude: [[imdb, sst2]]  # Both are film reviews.
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [500]
analyses: {restoration: true}
quote_paper: true
