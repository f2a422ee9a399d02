# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Table 7, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-lambda
description: The weight λ of the loss against the distance
kind: detection
data:
  sst2: sst2
  trec: trec
  rte: rte
  wmt16: wmt16
  multi30k: multi30k
id: [trec]
ood: [sst2, rte, wmt16, multi30k]
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [{name: diffusion_maha, pseudo_inverse: true}]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [700]
  lambda: [0.1, 0.3, 0.5, 0.7, 0.9, 0.99]
  mix: raw  # Equation 16 as printed.
quote_paper: true
