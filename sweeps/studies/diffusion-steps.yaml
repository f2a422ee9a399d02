# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Figure 2, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-steps
description: Reconstruction loss against the training steps s
kind: detection
data:
  trec: trec
  multi30k: multi30k
id: [trec]
ood: [multi30k]
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 160000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [500, 700]
  s: [20000, 40000, 60000, 80000, 100000, 120000, 140000, 160000]
quote_paper: true
