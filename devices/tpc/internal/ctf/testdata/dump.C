// Prints, for each entry of a CTF and each number in it, the count and the sum of its values.
// ROOT knows the classes only from the file's own descriptions.
void dump(const char* path)
{
  TFile file(path);
  auto tree = file.Get<TTree>("ctf");
  std::vector<std::string> names;
  for (auto leaf : TRangeDynCast<TLeaf>(tree->GetListOfLeaves())) {
    TBranch* branch = leaf->GetBranch();
    if (branch->GetListOfBranches()->IsEmpty() && !strstr(branch->GetName(), "mMetadata")) {
      names.push_back(branch->GetName());
    }
  }
  for (auto member : *TClass::GetClass("o2::ctf::Metadata")->GetStreamerInfo()->GetElements()) {
    names.push_back(std::string("TPC_wrapper.mMetadata.") + member->GetName());
  }
  for (auto& name : names) {
    TTreeFormula formula("values", name.c_str(), tree);
    for (Long64_t entry = 0; entry < tree->GetEntries(); entry++) {
      tree->LoadTree(entry);
      int count = formula.GetNdata();
      uint32_t sum = 0;
      for (int i = 0; i < count; i++) {
        sum += formula.EvalInstance64(i);
      }
      printf("%s %lld %d %u\n", name.c_str(), entry, count, sum);
    }
  }
  for (Long64_t entry = 0; entry < tree->GetEntries(); entry++) {
    if (tree->GetEntry(entry) <= 0) {
      printf("entry %lld cannot be read\n", entry);
    }
  }
}
