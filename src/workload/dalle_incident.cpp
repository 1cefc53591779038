#include "workload/dalle_incident.h"

#include <fmt/format.h>

#include <map>

#include "base/units.h"
#include "device/shape.h"
#include "workload/catalog.h"

namespace hbmsim {
namespace {

using Tensors = std::map<std::string, std::vector<std::int64_t>>;

Tensors bart_tensors() {
  Tensors tensors = {{"final_logits_bias", {1, 16385}},
                     {"lm_head/kernel", {1024, 16385}},
                     {"model/decoder/embed_positions/embedding", {259, 1024}},
                     {"model/decoder_embed/embedding", {16385, 1024}},
                     {"model/encoder/embed_positions/embedding", {1026, 1024}},
                     {"model/shared/embedding", {50264, 1024}}};
  const auto norm = [&](const std::string& name) {
    tensors[name + "/bias"] = tensors[name + "/scale"] = {1024};
  };
  const auto dense = [&](const std::string& name, std::int64_t in, std::int64_t out) {
    tensors[name + "/bias"] = {out};
    tensors[name + "/kernel"] = {in, out};
  };
  for (const std::string stack : {"encoder", "decoder"}) {
    norm("model/" + stack + "/layernorm_embedding");
    for (int i = 0; i < 12; ++i) {
      const std::string layer = fmt::format("model/{}/layers/{}/", stack, i);
      for (const std::string attention : {"self_attn", "encoder_attn"}) {
        if (attention == "encoder_attn" && stack == "encoder") continue;
        for (const char* part : {"q", "k", "v", "out"})
          dense(fmt::format("{}{}/{}_proj", layer, attention, part), 1024, 1024);
        norm(layer + attention + "_layer_norm");
      }
      dense(layer + "fc1", 1024, 4096);
      dense(layer + "fc2", 4096, 1024);
      norm(layer + "final_layer_norm");
    }
  }
  return tensors;
}

Tensors optimizer_tensors(const Tensors& parameters) {
  Tensors state;
  for (const auto& [name, shape] : parameters) {
    const bool factored = shape.size() == 2 && shape[0] >= 128 && shape[1] >= 128;
    const std::vector<std::int64_t> unused = {1};
    state["grad_accum/" + name] = shape;
    state["v_row/" + name] = factored ? std::vector{shape[0]} : unused;
    state["v_col/" + name] = factored ? std::vector{shape[1]} : unused;
    state["v/" + name] = factored ? unused : shape;
  }
  return state;
}

}  // namespace

std::vector<CatalogEntry> builtin_models() {
  return {{"dalle-mini", "the checkpoint load of google/flax#1658"}};
}

Trace dalle_mini_checkpoint() {
  Header header{.batch_size = 56, .uses = true, .origin = "constructed"};
  header.all_pools.device = "v3";
  Trace trace("dalle-mini", header);
  std::int64_t next_id = 1;
  const auto site = [](int line) { return fmt::format("run_seq2seq_flax.py:{}", line); };
  const auto build = [&](const Tensors& tensors, std::string_view tree, std::string_view role,
                         int line, std::string_view type = "f32", Id group = {}) {
    std::vector<Id> ids;
    for (const auto& [name, shape] : tensors) {
      trace.add({.op = Op::alloc,
                 .id = ids.emplace_back(Id::of(next_id++)),
                 .shape = shape_text(type, shape),
                 .name = fmt::format("{}/{}", tree, name),
                 .site = site(line),
                 .role = role,
                 .group = group});
    }
    return ids;
  };
  const auto drop = [&](const std::vector<Id>& ids, int line, std::string_view cause = {}) {
    for (const Id& id : ids)
      trace.add({.op = Op::free, .id = id, .site = site(line), .detail = cause});
  };
  const auto phase = [&](std::string_view name) { trace.add({.op = Op::mark, .detail = name}); };

  const Tensors parameters = bart_tensors();
  phase("load");
  const auto initial = build(parameters, "initial_params", "parameters", 486);
  auto state = build(parameters, "params", "parameters", 486, "f32", Id::of("restore"));
  phase("optimizer");
  drop(build(optimizer_tensors(parameters), "initial_opt_state", "optimizer", 746), 754);
  phase("replicate");
  trace.add({.op = Op::use, .site = site(804), .inputs = state});
  const auto optimizer = build(optimizer_tensors(parameters), "opt_state", "optimizer", 804);
  state.insert(state.end(), optimizer.begin(), optimizer.end());
  phase("train");
  for (std::int64_t step = 0; step < 2; ++step) {
    trace.add({.op = Op::mark, .step = step});
    const auto batch = build({{"input_ids", {56, 128}},
                              {"attention_mask", {56, 128}},
                              {"labels", {56, 256}},
                              {"decoder_input_ids", {56, 256}}},
                             "batch", "batch", 961, "s32");
    if (step == 0) {
      drop(initial, 961, kCollected);
      trace.add({.op = Op::program,
                 .id = Id::of("train_step"),
                 .temp = round_down(parse_size("11.35G"), kKiB)});
    }
    std::vector<Id> inputs = state;
    inputs.insert(inputs.end(), batch.begin(), batch.end());
    trace.add({.op = Op::run,
               .id = Id::of("train_step"),
               .site = site(961),
               .inputs = inputs,
               .outputs = state});
    drop(batch, 961);
  }
  return trace;
}

}  // namespace hbmsim
