"""The two pretrained pipelines, a few channels wide and with random weights."""

import string

import diffusers
import torch
import transformers

VAE = {
    "block_out_channels": (32, 32, 32, 32),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "layers_per_block": 1,
}
CLIP = {
    "hidden_size": 32,
    "intermediate_size": 37,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
UNET = {"block_out_channels": (32, 64), "layers_per_block": 1, "cross_attention_dim": 32}


def euler():
    return diffusers.EulerDiscreteScheduler(
        prediction_type="v_prediction",
        use_karras_sigmas=True,
        sigma_min=0.002,
        sigma_max=700,
        timestep_type="continuous",
        timestep_spacing="leading",
        steps_offset=1,
        beta_schedule="scaled_linear",
        beta_start=0.00085,
        beta_end=0.012,
    )


def ddim():
    return diffusers.DDIMScheduler(
        prediction_type="v_prediction",
        beta_schedule="squaredcos_cap_v2",
        rescale_betas_zero_snr=True,
        set_alpha_to_one=True,
        clip_sample=False,
        timestep_spacing="leading",
        steps_offset=1,
    )


def _sight():
    config = transformers.CLIPVisionConfig(**CLIP, projection_dim=32, image_size=224, patch_size=32)
    return {
        "image_encoder": transformers.CLIPVisionModelWithProjection(config),
        "feature_extractor": transformers.CLIPImageProcessor(),
    }


def svd():
    torch.manual_seed(0)
    unet = diffusers.UNetSpatioTemporalConditionModel(
        **UNET,
        down_block_types=("CrossAttnDownBlockSpatioTemporal", "DownBlockSpatioTemporal"),
        up_block_types=("UpBlockSpatioTemporal", "CrossAttnUpBlockSpatioTemporal"),
        num_attention_heads=(2, 4),
        addition_time_embed_dim=8,
        projection_class_embeddings_input_dim=24,
        num_frames=14,
    )
    vae = diffusers.AutoencoderKLTemporalDecoder(**VAE)
    return diffusers.StableVideoDiffusionPipeline(vae=vae, unet=unet, scheduler=euler(), **_sight())


def i2vgen():
    torch.manual_seed(0)
    unet = diffusers.I2VGenXLUNet(
        **UNET,
        down_block_types=("CrossAttnDownBlock3D", "DownBlock3D"),
        up_block_types=("UpBlock3D", "CrossAttnUpBlock3D"),
        attention_head_dim=8,
        norm_num_groups=8,
    )
    words = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocab = {word: n for n, word in enumerate([*words, "<|startoftext|>", "<|endoftext|>"])}
    config = transformers.CLIPTextConfig(
        **CLIP, vocab_size=54, bos_token_id=52, eos_token_id=53, pad_token_id=53
    )
    return diffusers.I2VGenXLPipeline(
        vae=diffusers.AutoencoderKL(**VAE, up_block_types=("UpDecoderBlock2D",) * 4),
        text_encoder=transformers.CLIPTextModel(config),
        tokenizer=transformers.CLIPTokenizer(vocab=vocab, merges=[], model_max_length=77),
        unet=unet,
        scheduler=ddim(),
        **_sight(),
    )
