# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Figure 1 and Table 2, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-noise
description: Reconstruction loss and restored examples against t
kind: detection
data:
  sst2: sst2
  imdb: imdb
  trec: trec
  20ng: 20ng
  mnli: mnli
  rte: rte
  wmt16: wmt16
  multi30k: multi30k
id: [trec]
ood: [sst2, imdb, 20ng, mnli, rte, wmt16, multi30k]
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [100, 200, 300, 400, 500, 600, 700, 800, 900, 1000]
analyses: {restoration: true}
quote_paper: true
