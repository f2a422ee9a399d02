# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Figure 4, at the paper's scale: it needs GPUs. The paper gives no max_length.
name: diffusion-length
description: Reconstruction loss by text length, after training on short or long texts
kind: detection
data:
  imdb: imdb
  trec: trec
  20ng: 20ng
  multi30k: multi30k
id: [trec, imdb]
ood: [trec, imdb, 20ng, multi30k]
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, max_length: 512}
diffusion:
  t: [500]
quote_paper: true
