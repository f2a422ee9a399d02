# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Figure 4, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-length
description: Reconstruction loss by text length, after training on short or long texts
kind: detection
data:
  sst2: sst2
  imdb: imdb
  trec: trec
  20ng: 20ng
  multi30k: multi30k
id: [trec, imdb]
ood: [sst2, trec, imdb, 20ng, multi30k]  # The figure tests SST-2 against IMDb too.
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [500]
quote_paper: true
