"""Fine-tuning by embedding diffusion (Wang et al. 2023)."""
