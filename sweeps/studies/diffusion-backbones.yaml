# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Figure 3, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-backbones
description: Reconstruction loss by backbone and model size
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
  - {name: google-bert/bert-base-uncased, label: BERT-Base}
  - {name: google-bert/bert-large-uncased, label: BERT-Large}
  - {name: FacebookAI/roberta-base, label: RoBERTa-Base}
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [700]
quote_paper: true
