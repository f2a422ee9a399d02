# "How Does Diffusion Influence Pretrained Language Models on Out-of-Distribution Data?",
# Table 9, at the paper's scale: it needs GPUs. The paper gives no max_length.
# Without weight decay, the optimiser is the paper's plain Adam.
name: diffusion-beta
description: The noise schedule β
kind: detection
data:
  trec: trec
  rte: rte
  wmt16: wmt16
  multi30k: multi30k
id: [trec]
ood: [rte, wmt16, multi30k]
models:
  - {name: FacebookAI/roberta-large, label: RoBERTa-Large}
detectors: [diffusion]
seeds: [0, 1, 2]
train: {steps: 80000, batch_size: 16, learning_rate: 5.0e-5, weight_decay: 0, max_length: 512}
diffusion:
  t: [700]
  beta: [[1.0e-3, 0.2], [1.0e-4, 2.0e-2], [1.0e-5, 2.0e-3]]
quote_paper: true
