#pragma once

#include <string>
#include <vector>

namespace hbmsim {

struct CatalogEntry {
  std::string name;
  std::string summary;
};

std::vector<CatalogEntry> builtin_models();

}  // namespace hbmsim
